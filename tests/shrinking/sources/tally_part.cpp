#include "tally.h"

template struct Sum<long>;

int part(int (**address)(int)) {
  *address = taken;
  count_call();
  Sum<long> wide;
  wide.add(taken(4));
  Sum<int> narrow;
  narrow.add(6);
  return wide.result() + narrow.result();
}
