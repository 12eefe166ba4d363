"""From a listing of files to labelled data: the checks, the defaults and the questions."""
