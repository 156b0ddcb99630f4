"""What `adcompiler` exports: the transforms, their options, and rules of the user's own."""
