apiVersion: v2
name: tandem
description: Serves open models on the CPUs that you have
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.25.0-0"
