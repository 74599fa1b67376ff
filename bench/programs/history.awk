# A history for git fast-import. Each commit changes some lines in one of twenty files.
BEGIN {
  for (commit = 1; commit <= commits; commit++) {
    file = commit % 20
    for (edit = 0; edit < 5; edit++) version[file, (commit * 131 + edit * 17) % 300] = commit
    printf "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\n", 1600000000 + commit
    printf "data <<END\nChange %d\nEND\nM 644 inline file%d\ndata <<END\n", commit, file
    for (line = 0; line < 300; line++) printf "line %d of file %d, from commit %d\n", line, file, version[file, line]
    print "END"
  }
}
