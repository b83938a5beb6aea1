#include "tally.h"

int main() {
  int (*address)(int);
  Sum<long> wide;
  wide.add(part(&address) + part(&address));
  Sum<int> narrow;
  narrow.add(taken(10));
  const char *addresses = address == taken ? "one address" : "two addresses";
  printf("%d calls, %s, %ld\n", count_call(), addresses, wide.result() + narrow.result());
}
