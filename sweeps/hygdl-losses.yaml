# The loss rows of HyGDL's Table 3. Hold a domain out with -S 'partition.targets=[sketch]'.
split: test
metric: accuracy
common: method=hygdl
variants:
  recipe:  # the preset's; outside paper-hygdl, that is the paper's InfoNCE ablation
  no-distill: loss.distill=0
  no-recon: loss.self_reconstruction=0 loss.cross_reconstruction=0
  no-cross: loss.cross_reconstruction=0
