"""Zhang's asset pricing by deep learning."""
