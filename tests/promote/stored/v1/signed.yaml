- request: hello
  output: da3cfd810eda105352c43938026bc7db0f682c817c90343a554c2f9345655843
  by: the test suite
  approved: true
  note: A grammar dictates this answer.
