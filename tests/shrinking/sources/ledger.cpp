// Prints one number. Its inline functions are each called once, and are too large for -Oz to inline.
extern "C" int printf(const char *, ...);

struct Account {
  long balance, low, high, moves;
  void deposit(long amount) {
    balance += amount;
    if (balance > high) high = balance;
    moves += printf("%s", "") + 1;
  }
  void withdraw(long amount) {
    balance -= amount;
    if (balance < low) low = balance;
    moves += printf("%s", "") + 2;
  }
};

template <class T> T summary(const Account &account, T scale) {
  return account.balance * scale + account.low * 7 + account.high * 11 + account.moves + printf("%s", "");
}
template int summary<int>(const Account &, int);

int main(int count, char **) {
  Account account = {};
  for (int day = 0; day < 40 + count; day++) {
    if (day % 3) account.deposit(day * 5);
    else account.withdraw(day * 9);
  }
  printf("%d\n", summary(account, count));
}
