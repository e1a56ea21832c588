# HyGDL's Table 8. Hold a domain out with -S 'partition.targets=[sketch]'.
split: test
metric: accuracy
common: method=hygdl loss.distill=0.15 loss.cross_reconstruction=0.1
variants:
  paper:
  distill-010: loss.distill=0.1
  distill-020: loss.distill=0.2
  cross-005: loss.cross_reconstruction=0.05
  cross-015: loss.cross_reconstruction=0.15
