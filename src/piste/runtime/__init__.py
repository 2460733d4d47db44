"""`piste up`: starts, watches and stops the stages as processes."""
