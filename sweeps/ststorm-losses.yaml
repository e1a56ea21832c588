# ST-STORM's Tables I and II, and Style-JEPA with no generator.
split: test
common: method=ststorm loss.fft=0.1 loss.swd=0.05
variants:
  full:
  no-fft: loss.fft=0
  no-swd: loss.swd=0
  neither: loss.fft=0 loss.swd=0
  no-jepa: loss.jepa=0
  no-generator: loss.fft=0 loss.swd=0 loss.adversarial=0 loss.style_tokens=0 loss.reconstruction=0 loss.patch_nce=0
