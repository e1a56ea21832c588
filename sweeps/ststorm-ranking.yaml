# ST-STORM's Tables III to V and VII: its style, content and fused features against two baselines.
split: test
variants:
  ststorm: method=ststorm
  moco: method=moco
  ijepa: method=ijepa
