#include "vk/error.h"
