# What every pod has in common: settings, secrets and the restricted security profile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hookrail
          # You create this Secret: one key for each secret that hookrail.toml names. As a file, a
          # key can change while the pod runs. As a variable it cannot.
          envFrom:
            - secretRef: { name: hookrail }
          volumeMounts:
            - { name: settings, mountPath: /etc/hookrail, readOnly: true }
            - { name: secrets, mountPath: /etc/hookrail-secrets, readOnly: true }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: settings
          configMap: { name: hookrail }
        - name: secrets
          secret: { secretName: hookrail }
