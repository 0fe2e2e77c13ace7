// What a listing says of its text, by the status that src/report/page/source.c gives the file.
export const SOURCE_NOTES = new Map([
  ["omitted", "Source text was left out of this page (--no-source)."],
  ["missing", "The file was not at hand when this page was written, so there is no text."],
  ["changed", "The file has changed since the run, so its text is left out."],
  ["newer", "The file is newer than the program, so costs may be beside the wrong lines."],
  ["full", "This page holds the text of costlier files only. `vigil list` shows this one."],
]);
