apiVersion: apps/v1
kind: Deployment
metadata:
  name: vkserve
spec:
  template:
    spec:
      securityContext:
        # Set this to the group of /dev/dri/renderD128 on the nodes: `stat -c %g /dev/dri/renderD128`.
        supplementalGroups: [109]
      tolerations:
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vkserve
          env:
            - {name: LLAMA_ARG_DEVICE, value: ""}
            # A pod that fell back to the CPU would be ready, and slow.
            - {name: VKSERVE_REQUIRE_GPU, value: "1"}
          resources:
            limits:
              amd.com/gpu: 1
