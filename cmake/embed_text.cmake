# Writes the file INPUT to OUTPUT as a raw string literal of C++.

file(READ ${INPUT} text)
file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
