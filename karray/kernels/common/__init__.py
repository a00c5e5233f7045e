"""What all algorithms share: the problem, its axes, and the evaluation of its fused expression."""
