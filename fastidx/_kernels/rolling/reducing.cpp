// Windows that hardly overlap, as a reduction over the axes of a view of them.
#include "../core/operand.h"
#include "../core/stored.h"
#include "strategies.h"

namespace fx {

bool WindowView::describe(const i64* counts, const Array& a, const Windows& windows) {
  if (a.ndim + windows.axes > kMaxDims) return false;
  for (const WindowSpec& spec : windows) {
    const i64 count = counts[spec.axis];
    if (spec.before > 0 || (count - 1) * spec.step + spec.size > a.shape[spec.axis]) return false;
    values *= double(spec.size), apart *= double(count == 1 ? spec.size : spec.step);
  }
  Array& view = in.values.array = a;
  for (const WindowSpec& spec : windows) {
    const i64 count = counts[spec.axis], stride = a.strides[spec.axis];
    view.shape[spec.axis] = count, view.strides[spec.axis] = count > 1 ? spec.step * stride : 0;
    axes |= u64(1) << view.ndim;
    view.shape[view.ndim] = spec.size, view.strides[view.ndim++] = stride;
  }
  return true;
}

bool roll_by_reducing(const Array& out, const Array& a, const Windows& windows,
                      const Reduction& what) {
  WindowView view;
  if (!view.describe(out.shape, a, windows) || !is_worth_reducing(view.values, view.apart))
    return false;
  // A window with too few values gets the fill: NaN or NaT, or -1 for a position.
  const Reducer& r = wide_reducer(what);
  const double nan[] = {not_a_number(), not_a_number()};
  const i64 integer = r.seeks ? -1 : INT64_MIN;
  alignas(16) char fill[kMaxItem];
  Reduction own = what;
  if (r.shows_empty && windows.min_count > 0) {
    const void* missing = is_integer(r.result) ? static_cast<const void*>(&integer) : nan;
    const char* encoded =
        Operand(out, Matrix(out)).encode(static_cast<const char*>(missing), r.result, 1, fill);
    own.how.min_count = windows.min_count;
    own.fill.given = true, own.fill.type = out.type, own.fill.data = const_cast<char*>(encoded);
  }
  reduce(out, view.in.values.array, view.axes, view.in, own);
  return true;
}

}  // namespace fx
