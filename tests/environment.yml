# What the tests need: Python, the outside implementations to compare with, and a software GPU.
# scripts/test installs it into .env/test.
channels:
  - conda-forge
dependencies:
  - python=3.12.15
  - pytest=9.1.1
  - numpy=2.5.4
  - httpx=0.28.1
  - openai=2.29.0
  - anthropic=1.4.0
  - langchain-openai=1.1.11
  - jsonschema=4.26.0
  - jinja2=3.1.6
  - huggingface_hub=1.32.0
  - safetensors=0.8.0
  - sentencepiece=0.2.1
  - tokenizers=0.23.3
  - transformers=5.17.0
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0=cpu*
  - pillow=12.3.0
  - llama.cpp=9222=cpu_mkl*
  - mesa-lavapipe=26.2.3
  - vulkan-validation-layers=1.4.341.0
  - pyyaml=6.0.3
  - tqdm=4.70.1
  - zstandard=0.25.0
  - psutil=7.2.2
  - greenlet=3.5.6  # this and the next two are for the wheels below
  - pyee=13.0.1
  - importlib_resources=7.1.0
  - pip=26.2.1
  - pip:  # installed without their dependencies, which are above
      - gguf==0.19.0  # conda-forge's package has malformed entry points, which py-rattler refuses
      - playwright==1.66.1  # drives the system's Chromium, and downloads no browser
      - kubernetes-validate==1.37.0  # holds Kubernetes' schemas
