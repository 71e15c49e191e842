//! Opens files as people really save them: compressed, in any encoding, from a spreadsheet.

mod delimited;
mod expansion;
mod lines;
pub mod table;
mod workbook;

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use expansion::{expands_too_far, max_expanded};
pub use lines::{Line, Lines, MAX_LINE_BYTES};

use self::expansion::Bounded;
use crate::error::{InputError, Result};

/// The most that a file which is read whole may hold, after decompression.
const MAX_WHOLE_BYTES: u64 = 2 << 30;

type Stream = Box<dyn BufRead + Send>;

/// `None` for a pipe, which does not say how much is to come.
fn size(path: &Path) -> Option<u64> {
    std::fs::metadata(path).ok().filter(Metadata::is_file).map(|file| file.len())
}

#[cfg(unix)]
fn is_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    std::fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_pipe(_: &Path) -> bool {
    false
}

/// The file's bytes, decompressed, and turned into UTF-8 if they are UTF-16.
fn open(path: &Path) -> Result<Stream> {
    let open = || -> io::Result<Stream> {
        let mut file = BufReader::new(File::open(path)?);
        let size = size(path);
        let bounded = |inner: Box<dyn Read + Send>| {
            Box::new(BufReader::new(Bounded { inner, left: size.map_or(u64::MAX, max_expanded) }))
        };
        let mut stream: Stream = match file.fill_buf()? {
            [] if is_pipe(path) => {
                let cause = "is a pipe that is empty, or that this command has read once already; \
                             save its content to a file first";
                return Err(io::Error::other(InputError::new("empty_file", cause)));
            }
            [0x1f, 0x8b, ..] => bounded(Box::new(flate2::bufread::MultiGzDecoder::new(file))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => bounded(Box::new(zstd::Decoder::with_buffer(file)?)),
            _ => Box::new(file),
        };
        let wide = match stream.fill_buf()? {
            [0xef, 0xbb, 0xbf, ..] => {
                stream.consume(3);
                return Ok(stream);
            }
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => UTF_16LE,
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => UTF_16BE,
            _ => return Ok(stream),
        };
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(wide)).build(stream);
        Ok(Box::new(BufReader::new(decoder)))
    };
    open().map_err(|error| InputError::unreadable(path, &error))
}

/// Reads a whole file: decompressed, with no byte-order mark, and UTF-16 as UTF-8.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let too_large = || InputError::new("too_large", "holds more than 2 GiB").in_file(path);
    let size = size(path).unwrap_or(0);
    if size > MAX_WHOLE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    (open(path)?.take(MAX_WHOLE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| InputError::unreadable(path, &error))?;
    if bytes.len() as u64 > MAX_WHOLE_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

pub struct Text {
    pub text: String,
    /// The code page that was guessed, when the file is not Unicode and none was named.
    pub guessed_encoding: Option<&'static str>,
}

/// Reads a whole text file. `code_page` serves only for a file that is not Unicode.
pub fn read_text(path: &Path, code_page: Option<&str>) -> Result<Text> {
    decode(read_bytes(path)?, code_page).map_err(|error| error.in_file(path))
}

fn decode(bytes: Vec<u8>, code_page: Option<&str>) -> Result<Text> {
    if memchr::memchr(0, &bytes[..bytes.len().min(64)]).is_some() {
        return Err(InputError::new("unknown_format", "is not a text file"));
    }
    let error = match String::from_utf8(bytes) {
        Ok(text) => return Ok(Text { text, guessed_encoding: None }),
        Err(error) => error,
    };
    let (bytes, valid) = (error.as_bytes(), error.utf8_error().valid_up_to());
    let encoding = match code_page {
        Some(name) => Encoding::for_label(name.as_bytes()).ok_or_else(|| {
            InputError::new("unknown_encoding", format!("no encoding is named {name:?}"))
        })?,
        None if is_mostly_utf8(bytes) => UTF_8,
        None => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Deny)
        }
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let text = text.ok_or_else(|| {
        let cause = format!("holds bytes that are not {}; save it as UTF-8", encoding.name());
        let line = memchr::memchr_iter(b'\n', &bytes[..valid]).count() + 1;
        InputError::new("invalid_encoding", cause).at_line(line as u64)
    })?;
    Ok(Text { text: text.into(), guessed_encoding: code_page.is_none().then(|| encoding.name()) })
}

/// Whether this is UTF-8 with some damage, which no code page would read correctly.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut good, mut bad) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        good += chunk.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        bad += chunk.invalid().len();
    }
    good > 2 * bad
}
