"""A tuple of arrays that kernels pass around as one pointer."""

from typing import Any, TypeVar

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from xxhash import xxh3_64_hexdigest

Class = TypeVar("Class", bound=type)


def by_reference(named_tuple: Class) -> Class:
    """numba would copy a hundred numbers into each call, which is slow to compile and to run."""
    plain = typeof_impl.dispatch(tuple)
    typeof_impl.register(named_tuple)(lambda value, context: _Reference(plain(value, context)))
    return named_tuple


class _Reference(types.Type):
    def __init__(self, members: Any) -> None:
        self.members = members
        super().__init__(f"&{members}")

    @property
    def mangling_args(self) -> tuple[str, tuple]:
        return f"{self.members.instance_class.__name__}{xxh3_64_hexdigest(self.name.encode())}", ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.members).get_value_type().as_pointer())


@unbox(_Reference)
def _unbox(kind: _Reference, value: Any, wrapper: Any) -> NativeValue:
    members = wrapper.unbox(kind.members, value)
    address = cgutils.alloca_once_value(wrapper.builder, members.value)
    return NativeValue(address, members.is_error, members.cleanup)


@infer_getattr
class _MemberType(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.members[kind.members.fields.index(name)]


@lower_getattr_generic(_Reference)
def _member(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    member = builder.load(
        cgutils.gep_inbounds(builder, address, 0, kind.members.fields.index(name))
    )
    # It is stored before the kernel is called and never changes, so it can stay in a register.
    member.set_metadata("invariant.load", builder.module.add_metadata([]))
    return member
