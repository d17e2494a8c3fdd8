model:
  name: unet
