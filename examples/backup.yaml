apiVersion: example.com/v1alpha1
kind: Backup
metadata:
  name: nightly
spec:
  database: shop
  weeks: 2
