"""The next-item recommender behind `tilewright hstu train` and `tilewright hstu recommend`.

layout, times -> log -> sequences -> model -> training, evaluation -> job -> storage
                                           -> recommending -> csv_output
"""
