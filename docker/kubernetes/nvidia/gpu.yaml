apiVersion: apps/v1
kind: Deployment
metadata:
  name: vkserve
spec:
  template:
    spec:
      # This runtime mounts the driver. Remove the line if it is the nodes' default and has no RuntimeClass.
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vkserve
          env:
            - {name: LLAMA_ARG_DEVICE, value: ""}
            # A pod that fell back to the CPU would be ready, and slow.
            - {name: VKSERVE_REQUIRE_GPU, value: "1"}
          resources:
            limits:
              nvidia.com/gpu: 1
