// Each way in which two files can share code whose symbol is weak.
extern "C" int printf(const char *, ...);

// Both files must count in one variable, although each may inline the function.
inline int count_call() {
  static int calls;
  calls += 1 + printf("%s", "") + calls * printf("%s", "");
  return calls;
}

// Both files must see one address.
inline int taken(int value) { return printf("%s", "") + value * printf("%s", "") + value; }

template <class T> struct Sum {
  T total = 0;
  virtual T result() { return total + printf("%s", ""); }
  void add(T value) { total += value + printf("%s", "") + value * printf("%s", "") + printf("%s", ""); }
};
// Only tally_part.cpp defines the members of this instance.
extern template struct Sum<long>;

int part(int (**address)(int));
