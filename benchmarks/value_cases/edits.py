"""A pass that makes one seeded slip in a module, of the kinds that real passes make."""

import random
from dataclasses import dataclass

import numpy as np
from jaxlib.mlir import ir

from shardcheck.ir.mlir_symbols import descendants
from shardcheck.passes.base import Rewrite


def rebuilt(op, name):
    types = [op.result.type]
    new = ir.Operation.create(name, types, list(op.operands), ip=ir.InsertionPoint(op))
    op.result.replace_all_uses_with(new.result)


def bypass(op):
    op.result.replace_all_uses_with(op.operands[0])


def swap_operands(op):
    op.operands[0], op.operands[1] = op.operands[1], op.operands[0]


def regroup(op):
    groups = np.array(ir.DenseIntElementsAttr(op.attributes["replica_groups"]))
    groups[[0, 1], 0] = groups[[1, 0], 0]
    op.attributes["replica_groups"] = ir.DenseIntElementsAttr.get(groups)


def sum_in_16_bits(op):
    narrow = ir.RankedTensorType.get(op.result.type.shape, ir.BF16Type.get())
    with ir.InsertionPoint(op):
        rounded = ir.Operation.create("stablehlo.convert", [narrow], [op.operands[0]]).result
        op.operands[0] = ir.Operation.create(
            "stablehlo.convert", [op.result.type], [rounded]
        ).result


def shift_table(op):
    table = np.array(ir.DenseIntElementsAttr(op.attributes["value"]))
    op.attributes["value"] = ir.DenseElementsAttr.get(np.roll(table, 1), type=op.result.type)


def cut_digits(op):
    number = ir.FloatAttr(ir.DenseFPElementsAttr(op.attributes["value"]).get_splat_value()).value
    element = ir.FloatAttr.get(op.result.type.element_type, number * (1 + 2e-6))
    op.attributes["value"] = ir.DenseElementsAttr.get_splat(op.result.type, element)


def strict_comparison(op):
    op.attributes["comparison_direction"] = ir.Attribute.parse(
        "#stablehlo<comparison_direction GE>"
    )


def is_float_tensor(op):
    return op.result.type.rank > 0 and "f" in str(op.result.type.element_type)


def is_offset_table(op):
    """Whether a constant lists where each device's part of the vocabulary starts."""
    value = op.attributes["value"]
    is_table = isinstance(value, ir.DenseIntElementsAttr) and not value.is_splat
    return is_table and np.array(value).max() > 8


def is_f32_factor(op):
    value = op.attributes["value"]
    if not (isinstance(value, ir.DenseFPElementsAttr) and value.is_splat and "f32" in str(value)):
        return False
    return 1e-2 < ir.FloatAttr(value.get_splat_value()).value < 1e4


def is_upper_bound(op):
    return "GT" in str(op.attributes["comparison_direction"]) and op.result.type.rank > 0


SLIPS = {
    "drop-sum": ("all_reduce", is_float_tensor, bypass),
    "regroup": ("all_reduce", is_float_tensor, regroup),
    "narrow": ("all_reduce", lambda op: "f32" in str(op.result.type), sum_in_16_bits),
    "swap": ("subtract", is_float_tensor, swap_operands),
    "sign": ("add", is_float_tensor, lambda op: rebuilt(op, "stablehlo.subtract")),
    "root": ("rsqrt", is_float_tensor, lambda op: rebuilt(op, "stablehlo.sqrt")),
    "drop-factor": ("multiply", is_float_tensor, bypass),
    "offsets": ("constant", is_offset_table, shift_table),
    "digits": ("constant", is_f32_factor, cut_digits),
    "off-by-one": ("compare", is_upper_bound, strict_comparison),
}
"""The kind of op that each slip applies to, which of those, and the slip."""


@dataclass(frozen=True)
class Slip(Rewrite):
    """Makes the slip `kind` at one op, which `seed` chooses."""

    name = "slip"
    kind: str
    seed: int = 0

    def apply(self, module):
        name, applies, make = SLIPS[self.kind]
        ops = [op for op in descendants(module.operation) if op.name == f"stablehlo.{name}"]
        used = [op for op in ops if list(op.result.uses) and applies(op)]
        make(random.Random(self.seed).choice(used))


SUMS = ("reduce", "all_reduce")


@dataclass(frozen=True)
class Narrow(Rewrite):
    """Makes one float32 sum, of the op `kind`, in bfloat16. `seed` chooses which."""

    name = "narrow"
    kind: str
    seed: int = 0

    def apply(self, module):
        ops = [op for op in descendants(module.operation) if op.name == f"stablehlo.{self.kind}"]
        sums = [op for op in ops if descendants(op)[1].name == "stablehlo.add"]
        op = random.Random(self.seed).choice([op for op in sums if "f32" in str(op.result.type)])
        wide = op.result.type

        def narrow(value):
            return ir.RankedTensorType.get(value.type.shape, ir.BF16Type.get())

        with ir.InsertionPoint(op):
            for index, operand in enumerate(op.operands):
                rounding = ir.Operation.create("stablehlo.convert", [narrow(operand)], [operand])
                op.operands[index] = rounding.result
        for value in (op.result, *op.regions[0].blocks[0].arguments, descendants(op)[1].result):
            value.set_type(narrow(value))
        with ir.InsertionPoint.after(op):
            back = ir.Operation.create("stablehlo.convert", [wide], [op.result])
        op.result.replace_all_uses_except(back.result, back)
