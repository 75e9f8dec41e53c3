"""What a plan will cost before it runs: its time, from short trials on noise, and its downloads."""
