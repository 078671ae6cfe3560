apiVersion: v1
kind: Secret
metadata:
  name: server
stringData:
  host: 127.0.0.1
  port: "5432"
  user: postgres
  password: change-me
---
apiVersion: postgres.example.com/v1
kind: Database
metadata:
  name: shop
spec:
  name: shop
  serverSecret: server
  checkSeconds: 5
