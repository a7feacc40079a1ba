port: 8000
served-model-name: [a, b]
enable-lora: yes
override-generation-config: &g {temperature: 0.5}
