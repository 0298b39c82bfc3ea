# A small shop, all of it healthy. install_shop() then releases checkout 2.4.0, which crashes.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data:
  CURRENCY: EUR
  LOG_LEVEL: info
  ORDERS_DB_HOST: orders-db
---
apiVersion: v1
kind: Secret
metadata: {name: payments, namespace: shop}
stringData:
  api-key: sample-key-that-opens-nothing
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: {app: web}
  annotations: {kubernetes.io/change-cause: Release 1.8.2}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.example/shop/web:1.8.2
          ports: [{containerPort: 8080}]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
          envFrom:
            - configMapRef: {name: settings}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: shop
  labels: {app: cart}
  annotations: {kubernetes.io/change-cause: Release 3.1.0}
spec:
  replicas: 2
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: cart
          image: registry.example/shop/cart:3.1.0
          ports: [{containerPort: 8080}]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
          envFrom:
            - configMapRef: {name: settings}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec:
  selector: {app: cart}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
  labels: {app: checkout}
  annotations: {kubernetes.io/change-cause: Release 2.3.1}
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        sandbox.plangate.dev/symptom: crash:2.4.0
        sandbox.plangate.dev/crash-log: |
          INFO checkout 2.4.0 starting
          INFO connected to orders-db:5432
          FATAL this release needs orders schema 42, but the database has 41
    spec:
      containers:
        - name: checkout
          image: registry.example/shop/checkout:2.3.1
          ports: [{containerPort: 8080}]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 256Mi}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
          envFrom:
            - configMapRef: {name: settings}
          env:
            - name: PAYMENTS_API_KEY
              valueFrom:
                secretKeyRef: {name: payments, key: api-key}
---
apiVersion: v1
kind: Service
metadata: {name: checkout, namespace: shop}
spec:
  selector: {app: checkout}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders-db
  namespace: shop
  labels: {app: orders-db}
  annotations: {kubernetes.io/change-cause: Release 16.4}
spec:
  replicas: 1
  serviceName: orders-db
  selector:
    matchLabels: {app: orders-db}
  template:
    metadata:
      labels: {app: orders-db}
    spec:
      containers:
        - name: orders-db
          image: registry.example/shop/orders-db:16.4
          ports: [{containerPort: 5432}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: orders-db, namespace: shop}
spec:
  clusterIP: None
  selector: {app: orders-db}
  ports: [{port: 5432, targetPort: 5432}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
  namespace: shop
  labels: {app: log-shipper}
  annotations: {kubernetes.io/change-cause: Release 0.9.3}
spec:
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels: {app: log-shipper}
    spec:
      containers:
        - name: log-shipper
          image: registry.example/shop/log-shipper:0.9.3
          ports: [{containerPort: 2020}]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 64Mi}
