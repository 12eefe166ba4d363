"""SPGNet (Song et al., IJCAI 2024): a segmentation path guided by a path that regresses a shape prior."""
