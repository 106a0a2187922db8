// ops::Activation. All are built on exp() of a bounded argument: some drivers' tanh() gives NaN for large inputs, and
// GLSL has no erf().

const uint SILU = 0, GELU = 1, GELU_ERF = 2, GELU_QUICK = 3, RELU = 4, SIGMOID = 5;

float sigmoid(float x) { return x < -80 ? 0 : 1 / (1 + exp(clamp(-x, -80, 80))); }

// (1 + erf(x / sqrt(2))) / 2 to within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
float normal_cdf(float x) {
    const float z = min(abs(x) * 0.70710678, 12), t = 1 / (1 + 0.3275911 * z);
    const float series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    const float tail = z < 9 ? 0.5 * t * series * exp(-z * z) : 0;
    return x < 0 ? tail : 1 - tail;
}

// Near 0 the exponential would cancel, so a series stands in.
float safe_tanh(float x) {
    const float s = x * x, tail = exp(-2 * min(abs(x), 40));
    if (abs(x) < 0.25) return x * (1 + s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * (62.0 / 2835)))));
    return (x < 0 ? -1 : 1) * (1 - tail) / (1 + tail);
}

// log(1 + exp(x)). Near 1, log() promises only an absolute error, so this takes log(1 + t) = 2 * atanh(t / (2 + t)).
float softplus(float x) {
    const float t = exp(-min(abs(x), 80)), z = t / (2 + t), s = z * z;
    const float series = 1 + s * (1.0 / 3 + s * (0.2 + s * (1.0 / 7 + s * (1.0 / 9 + s * (1.0 / 11 + s / 13)))));
    return max(x, 0) + 2 * z * series;
}

// (1 + tanh(u)) / 2 is sigmoid(2 * u). Every pipeline rounds this alike.
float gelu(float x) {
    const float bounded = clamp(x, -100, 100);
    precise const float twice_u = 1.59576912 * bounded * (1 + 0.044715 * bounded * bounded);
    precise const float result = x * sigmoid(twice_u);
    return result;
}

float activate(uint activation, float x) {
    const float bounded = clamp(x, -100, 100);  // every factor below is 0 or 1 by then
    switch (activation) {
    case SILU: return x * sigmoid(bounded);
    case GELU: return gelu(x);
    case GELU_ERF: return x * normal_cdf(bounded);
    case GELU_QUICK: return x * sigmoid(1.702 * bounded);
    case SIGMOID: return sigmoid(bounded);
    default: return max(x, 0);
    }
}
