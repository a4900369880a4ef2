"""Draws networks as people write them in Keras, and puts them through the real converter. It needs `recipes`."""

import random
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

sys.path.append(str(Path(__file__).parents[1] / "models"))
from recipe import convert_to_int8


def image_network(draw: random.Random) -> keras.Model:
    shape = draw.choice([(28, 28, 1), (32, 32, 3), (49, 40, 1), (48, 48, 1), (64, 64, 3), (24, 32, 2)])
    x = first = keras.Input(shape)
    width, style = draw.choice([6, 8, 12, 16]), draw.choice(["plain", "separable", "residual"])
    x = layers.Conv2D(width, draw.choice([3, 3, 5]), draw.choice([1, 2]), padding="same", activation="relu")(
        x
    )
    for _ in range(draw.randint(1, 3)):
        x = layers.MaxPooling2D()(x) if draw.random() < 0.7 else layers.AveragePooling2D(2)(x)
        width = draw.choice([width, width * 3 // 2, width * 2])
        kind = layers.SeparableConv2D if style == "separable" else layers.Conv2D
        x = layers.ReLU()(layers.BatchNormalization()(kind(width, 3, padding="same")(x)))
        if style == "residual":
            x = layers.ReLU()(x + layers.Conv2D(width, 3, padding="same")(x))
    return keras.Model(first, head(draw, x, layers.GlobalAveragePooling2D()))


def sensor_network(draw: random.Random) -> keras.Model:
    x = first = keras.Input((draw.choice([50, 100, 128, 250]), draw.choice([1, 3, 6, 9])))
    for _ in range(draw.randint(2, 3)):
        kind = draw.choice([layers.Conv1D, layers.Conv1D, layers.SeparableConv1D])
        x = kind(
            draw.choice([10, 16, 32, 48, 64]), draw.choice([3, 5, 7]), padding="same", activation="relu"
        )(x)
        x = layers.BatchNormalization()(x) if draw.random() < 0.3 else x
        x = layers.MaxPooling1D(draw.choice([2, 3]))(x)
    return keras.Model(first, head(draw, x, layers.GlobalAveragePooling1D()))


def dense_network(draw: random.Random) -> keras.Model:
    x = first = keras.Input((draw.choice([13, 33, 120, 390]),))
    for _ in range(draw.randint(1, 3)):
        x = layers.Dense(draw.choice([20, 32, 64, 100]), activation=draw.choice(["relu", "relu", "tanh"]))(x)
    return keras.Model(first, layers.Dense(draw.randint(2, 12), activation="softmax")(x))


def head(draw: random.Random, x: keras.KerasTensor, pooling: layers.Layer) -> keras.KerasTensor:
    x = layers.Flatten()(x) if np.prod(x.shape[1:]) < 2500 and draw.random() < 0.6 else pooling(x)
    x = layers.Dense(draw.choice([16, 32, 64]), activation="relu")(x) if draw.random() < 0.6 else x
    return layers.Dense(draw.randint(2, 12), activation="softmax")(x)


def export_networks(folder: Path, count: int, seed: int = 0) -> list[Path]:
    keras.utils.set_random_seed(seed)
    draw, paths = random.Random(seed), []
    for number in range(count):
        make = (image_network, sensor_network, image_network, dense_network, sensor_network)[number % 5]
        model = make(draw)
        for weight in model.weights:  # as after training, no bias is zero and no normalisation does nothing
            weight.assign(
                weight * np.random.uniform(0.7, 1.3, weight.shape) + 0.02 * (len(weight.shape) == 1)
            )
        samples = np.random.normal(0, 1, (16, *model.input_shape[1:])).astype(np.float32)
        paths.append(folder / f"{make.__name__}{number}.tflite")
        paths[-1].write_bytes(convert_to_int8(model, samples))
    return paths
