module vigil

go 1.18
