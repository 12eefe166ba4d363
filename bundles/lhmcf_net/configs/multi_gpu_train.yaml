# For MONAI Label's stock app, which skips training on a machine with several GPUs unless this file exists.
in_place: true
