"""What is captured of a MapReduce job, and its trace."""
