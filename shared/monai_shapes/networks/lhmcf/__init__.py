"""LHMCF-Net: a learned hyperbolic mean curvature flow, unfolded into stages."""
