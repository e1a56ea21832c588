# Each preset overrides params.yaml, which holds the cpu recipe at the sample's size.
cpu: {}
