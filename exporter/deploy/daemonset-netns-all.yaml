# Runs the exporter on every node, where it sees the devices inside pods too.
#
# THE PROCESS THAT READS THE DEVICES IS AS POWERFUL AS ROOT ON THE NODE. The one
# that serves HTTP has no privilege. Read docs/install.md first.
# Where no device is moved into a pod, apply daemonset.yaml instead.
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
      # The exporter finds namespaces and owners through the host's processes.
      hostPID: true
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
            - --netns.all
            # For TLS and authentication, make the Secret that docs/install.md describes,
            # and uncomment this argument, volumeMounts and volumes.
            #- --web.config.file=/etc/rdmanl-exporter/web.yml
            # These show the names of processes, pods and jobs to whoever can scrape,
            # so turn on authentication first. They also ask the driver about every QP.
            #- --collector.owners
            #- --collector.qp-states
          #volumeMounts:
          #  - {name: web, mountPath: /etc/rdmanl-exporter, readOnly: true}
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
              memory: 256Mi
          securityContext:
            # Kubernetes sets no ambient capabilities, so any other user would lose
            # those below when the program starts.
            runAsUser: 0
            runAsGroup: 0
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # to enter a network namespace and open its sysfs
                - SYS_PTRACE # to open /proc/PID/ns/net of other processes
                - SETUID # these two, to serve HTTP as a user other than root
                - SETGID
            # The runtimes' default AppArmor profile and SELinux type deny access to
            # the /proc/PID/ns of the host's processes. The first field needs
            # Kubernetes 1.30.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
      #volumes:
      #  - {name: web, secret: {secretName: rdmanl-exporter-web}}
