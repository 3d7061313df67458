# Runs the exporter on every node, without root or any capability. It sees the
# devices of the host's network namespace. For devices that are moved into pods,
# apply daemonset-netns-all.yaml instead. See docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: rdmanl
  labels:
    # The baseline and restricted levels forbid the host's namespaces.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmanl-exporter
  namespace: rdmanl
  labels:
    app.kubernetes.io/name: rdmanl-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmanl-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdmanl-exporter
    spec:
      # Outside the host's network namespace, the exporter would see no netdevs
      # and no sysfs counters, and in exclusive mode none of the host's devices.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Nodes with RDMA are often tainted, and a node in trouble should stay monitored.
      tolerations:
        - operator: Exists
      containers:
        - name: exporter
          # make dist replaces this with the name of the image that it builds.
          image: localhost/rdmanl-exporter:VERSION
          imagePullPolicy: IfNotPresent
          args:
            - --web.listen-address=[$(NODE_IP)]:10879
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: metrics
              containerPort: 10879
          # The probe asks no device anything, and works with TLS too. There is no
          # liveness probe, because a restart cannot cure a hung device.
          readinessProbe:
            tcpSocket:
              port: metrics
          # There is no CPU limit, because throttling would make scrapes time out.
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            capabilities:
              drop: [ALL]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
