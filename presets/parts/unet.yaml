model:
  name: unet

variants:
  quick:
    train: {batch_size: 16}  # An update of this many weights costs as much as a dozen samples.
