sample:
  every: 40  # 1 takes all 336,776 flights

carriers:
  min_flights: 100

late_after_minutes: 15

split:
  test_size: 0.25
  seed: 13

training:
  regularisation: 1.0
