{% extends "train.yaml" %}
{% set loss, illustrate = "LHMCFLoss", "$monai_shapes.lhmcf_pictures" %}
{% set flow %}widths: [32, 64, 64, 64], features: 32, token_grid: 4,
     denoiser_width: 16, denoiser_dilation: 2, heaviside: logistic, heaviside_width: 0.25, max_time_step: 6.0{% endset %}
{% block presets %}
  compact:
    {encoder: efficientnet_b0.ra_in1k, {{ flow }},
     image_size: 160, batch_size: 8, lr: 2.0e-3, weight_decay: 1.0e-2, epochs_at_100: 56, least_steps: 400}
  foundation:
    {encoder: {{ dinov2 }}, {{ flow }},
     image_size: 224, batch_size: 8, weight_decay: 1.0e-2,
     {{ fine_tuning }}}
  paper: # for Kvasir-SEG the paper takes an image_size of 352
    {encoder: resnet101.tv_in1k, widths: [], features: 512, token_grid: 10,
     denoiser_width: 64, denoiser_dilation: 1, heaviside: arctan, heaviside_width: 1.0, max_time_step: 0.35,
     image_size: 256, batch_size: 8, lr: 1.0e-4, weight_decay: 1.0e-4, warm_up: 0.0, epochs: 256}
{% endblock %}
{% block method %}

stages: 2
hyperbolic: true # false: the parabolic flow
damping: null # a fixed beta in place of the learned one
deep_prior: true
mean_evolution: true # MFE and the background's moving average
initial_velocity: zero # or one, sine, curvature
max_time_step: $@recipe["max_time_step"]
start_noise: 0.0 # added to the first level set in training, so that the flow learns to mend errors
{% endblock %}
{% block network %}
  encoder: "@encoder"
{% for name in "widths features token_grid denoiser_width denoiser_dilation heaviside heaviside_width".split() %}
  {{ name }}: $@recipe["{{ name }}"]
{% endfor %}
{% for name in "max_time_step stages hyperbolic damping deep_prior mean_evolution initial_velocity start_noise".split() %}
  {{ name }}: "@{{ name }}"
{% endfor %}
{% endblock %}
{% block optimizer %}
  weight_decay: $@recipe["weight_decay"]
{% endblock %}
