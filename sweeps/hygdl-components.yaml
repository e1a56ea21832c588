# HyGDL's Tables 3, 7 and 9. Hold a domain out with -S 'partition.targets=[sketch]'.
split: test
metric: accuracy
common: method=hygdl
variants:
  full:
  no-distill: loss.distill=0
  no-recon: loss.self_reconstruction=0 loss.cross_reconstruction=0
  no-cross: loss.cross_reconstruction=0
  align-mse: hygdl.alignment=mse
  align-dino: hygdl.alignment=dino
  inject-film: hygdl.injection=film
  inject-layernorm: hygdl.injection=layernorm
  plain-teacher: hygdl.augment_teacher=false
  stop-gradient: hygdl.cross_gradient=false
