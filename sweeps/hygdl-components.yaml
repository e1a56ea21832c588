# The design choices of HyGDL's Tables 3, 7 and 9. Hold a domain out with -S 'partition.targets=[sketch]'.
split: test
metric: accuracy
common: method=hygdl
variants:
  align-infonce: hygdl.alignment=infonce
  align-mse: hygdl.alignment=mse
  align-dino: hygdl.alignment=dino
  inject-film: hygdl.injection=film
  inject-layernorm: hygdl.injection=layernorm
  plain-teacher: hygdl.augment_teacher=false
  stop-gradient: hygdl.cross_gradient=false
