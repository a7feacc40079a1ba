gateway: {replicas: 2, history: "postgresql://u@h/d", args: [--a]}
workers:
  m: {maxReplicas: 3, tp: 2, pod: {nodeSelector: {a: b}}}
pods: {env: [{name: A, value: b}]}
monitoring: {serviceMonitor: true, alerts: true}
