"""Pages and pictures: the report of a solution, the index of a library, the plots of a sweep."""
