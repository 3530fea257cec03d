apiVersion: v1
kind: Namespace
metadata:
  name: weir
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir
  namespace: weir
---
# All that the provider needs: the size of one StatefulSet, and one Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir
  namespace: weir
rules:
  - apiGroups: [apps]
    resources: [statefulsets/scale]
    resourceNames: [weir-worker]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [weir-worker]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir
  namespace: weir
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: weir
subjects:
  - kind: ServiceAccount
    name: weir
    namespace: weir
---
# The provider puts each worker's token here, under the name of its pod.
apiVersion: v1
kind: Secret
metadata:
  name: weir-worker
  namespace: weir
---
# The site's voting node, which holds its data.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
  namespace: weir
spec:
  serviceName: weir
  replicas: 1
  selector:
    matchLabels: {app: weir}
  template:
    metadata:
      labels: {app: weir}
    spec:
      serviceAccountName: weir
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: weir
          image: registry.example/weir:latest
          args:
            - node
            - --site=cluster
            - --data=/data/node
            - --files=/files
            - --cpu=1
            - --memory=768MB
            - --provider=kubernetes
            - --max-nodes=8
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: files, mountPath: /files}
      volumes:
        - name: files
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# The workers. Give them the same --cpu and --memory as the voting node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir-worker
  namespace: weir
spec:
  serviceName: weir-worker
  replicas: 0
  # Workers start together, and one that fails holds up no other.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: weir-worker}
  template:
    metadata:
      labels: {app: weir-worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532}
      containers:
        - name: weir
          image: registry.example/weir:latest
          args:
            - node
            - --join-file=/join/$(POD_NAME)
            - --data=/data
            - --files=/data
            - --cpu=1
            - --memory=768MB
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: join, mountPath: /join, readOnly: true}
      volumes:
        - name: data
          emptyDir: {}
        - name: join
          secret: {secretName: weir-worker}
