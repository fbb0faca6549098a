# Gives each pod a name, such as train-0.train, by which the others find the first.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # A pod that is evicted is replaced, and joins the next attempt. A pod that exits by itself has
  # heard that the job has failed, so the Job fails too.
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      - action: FailJob
        onExitCodes:
          operator: NotIn
          values: [137, 143]
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      # Longer than --grace, which is 30 seconds.
      terminationGracePeriodSeconds: 45
      containers:
        - name: train
          image: registry.example.org/you/train:1  # with rankrun on its PATH
          command: [rankrun]
          args:
            - --engine=join
            - --nodes=3
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --link-addr=train-0.train
            - --restarts=10
            - --start-timeout=10m
            - --lost-timeout=1m
            - train.py
          env:
            - name: JOB_COMPLETION_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: RANKRUN_JOIN_KEY
              valueFrom:
                secretKeyRef:
                  name: train-join-key
                  key: key
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - name: shared-memory
              mountPath: /dev/shm
      volumes:
        - name: shared-memory
          emptyDir:
            medium: Memory
