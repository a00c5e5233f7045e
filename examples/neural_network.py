"""Trains a network with two hidden layers to tell spirals apart, by Adam on mini-batches.

Usage: python neural_network.py [samples] [epochs]
"""

import sys
from itertools import pairwise

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 32_768
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 6

classes, hidden, batch_size, learning_rate = 5, 256, 512, 0.003

rng = np.random.default_rng(1)
y = rng.integers(classes, size=n)
radius = rng.random(n)
theta = 2 * np.pi * y / classes + 5 * radius + rng.normal(0, 0.2, n)
X = np.column_stack([radius * np.cos(theta), radius * np.sin(theta)])

sizes = [2, hidden, hidden, classes]
weights = [rng.normal(0, np.sqrt(2 / a), (a, b)) for a, b in pairwise(sizes)]
biases = [np.zeros(b) for b in sizes[1:]]


def forward(x):
    activations = [x]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        activations.append(np.maximum(0, activations[-1] @ W + b))
    logits = activations[-1] @ weights[-1] + biases[-1]
    exp = np.exp(logits - logits.max(axis=1, keepdims=True))
    return activations, exp / exp.sum(axis=1, keepdims=True)


def backward(activations, probabilities, labels):
    delta = probabilities.copy()
    delta[np.arange(len(labels)), labels] -= 1
    delta /= len(labels)
    weight_grads, bias_grads = [], []
    for layer in reversed(range(len(weights))):
        weight_grads.insert(0, activations[layer].T @ delta)
        bias_grads.insert(0, delta.sum(axis=0))
        if layer > 0:
            delta = (delta @ weights[layer].T) * (activations[layer] > 0)
    return weight_grads + bias_grads


parameters = weights + biases
m = [np.zeros_like(p) for p in parameters]
v = [np.zeros_like(p) for p in parameters]
t = 0
for epoch in range(epochs):
    losses = []
    for start in range(0, n, batch_size):
        xb, yb = X[start : start + batch_size], y[start : start + batch_size]
        activations, probabilities = forward(xb)
        losses.append(-np.log(probabilities[np.arange(len(yb)), yb]).mean())
        t += 1
        for i, grad in enumerate(backward(activations, probabilities, yb)):
            m[i] = 0.9 * m[i] + 0.1 * grad
            v[i] = 0.999 * v[i] + 0.001 * grad**2
            step = (m[i] / (1 - 0.9**t)) / (np.sqrt(v[i] / (1 - 0.999**t)) + 1e-8)
            parameters[i] -= learning_rate * step
    print(f"epoch {epoch + 1}: loss {np.mean(losses):.6f}")

predicted = forward(X)[1].argmax(axis=1)
print(f"accuracy {np.mean(predicted == y):.2%}")
