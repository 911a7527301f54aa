use png::{BitDepth, ColorType};

use super::*;

fn wanted(shape: &[usize]) -> Wanted<'_> {
    Wanted { shape, inputs: &[], columns: &[], plain: &[], limit: None, max_elements: 1 << 20, for_calibration: false }
}

fn load(name: &str, bytes: &[u8], wanted: Wanted) -> Result<Vec<f64>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    read_values(&path, wanted).map(|(values, _)| values).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn refused(result: Result<Vec<f64>, String>, words: &str) {
    assert!(result.as_ref().is_err_and(|error| error.contains(words)), "expected {words:?}, got {result:?}");
}

fn npy(kind: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [npy::MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_real_type_and_byte_order_is_read() {
    let cases: [(&str, &[u8], f64); 8] = [
        ("|b1", &[1], 1.0),
        ("|i1", &[0xfe], -2.0),
        (">u2", &[1, 2], 258.0),
        ("<i4", &(-70_000i32).to_le_bytes(), -70_000.0),
        (">i8", &(-3i64).to_be_bytes(), -3.0),
        ("<f2", &[0x00, 0xbe], -1.5),
        (">f4", &0.25f32.to_be_bytes(), 0.25),
        ("<f8", &0.1f64.to_le_bytes(), 0.1),
    ];
    for (kind, data, value) in cases {
        assert_eq!(load("x.npy", &npy(kind, "False", "1,", data), wanted(&[1, 1])), Ok(vec![value]), "{kind}");
    }
    if cfg!(target_arch = "x86_64") {
        let data = 0xc000_a000_0000_0000_0000_u128.to_le_bytes();
        assert_eq!(load("x.npy", &npy("<f16", "False", "", &data), wanted(&[1])), Ok(vec![-2.5]));
    }
}

#[test]
fn headers_of_python_2_and_of_other_writers_are_read() {
    for (kind, shape) in [("<i2", "1L, 1L"), ("=i2", "1,"), ("|i2", "1,"), ("i2", "1,")] {
        assert_eq!(load("x.npy", &npy(kind, "False", shape, &[1, 2]), wanted(&[1])), Ok(vec![513.0]), "{kind}");
    }
    let header = b"{\"shape\":(1,),\"fortran_order\":False,\"descr\":\"|u1\"}\r\n\0\0";
    let file = [npy::MAGIC, &[3, 0], &(header.len() as u32).to_le_bytes(), header, &[7]].concat();
    assert_eq!(load("x.npy", &file, wanted(&[1])), Ok(vec![7.0]));
}

#[test]
fn fortran_order_gives_the_same_samples() {
    let file = npy("|u1", "True", "2, 2, 3", &[0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11]);
    assert_eq!(load("x.npy", &file, wanted(&[1, 2, 3])), Ok((0..12).map(f64::from).collect()));
}

/// The local part of a zip archive, with 64-bit lengths as NumPy writes them.
fn archive(members: &[(&str, Vec<u8>)], is_deflated: bool) -> Vec<u8> {
    use std::io::Read;
    let member = |(name, data): &(&str, Vec<u8>)| {
        let mut packed = data.clone();
        if is_deflated {
            packed.clear();
            flate2::read::DeflateEncoder::new(&data[..], Default::default()).read_to_end(&mut packed).unwrap();
        }
        let mut checksum = flate2::Crc::new();
        checksum.update(data);
        let start =
            [npz::MAGIC, &[45, 0, 0, 0, 8 * u8::from(is_deflated), 0, 0, 0, 0, 0], &checksum.sum().to_le_bytes()];
        let lengths = [data.len(), packed.len()].map(|length| (length as u64).to_le_bytes()).concat();
        let rest = [&[255; 8][..], &[name.len() as u8, 0, 20, 0], name.as_bytes(), &[1, 0, 16, 0], &lengths, &packed];
        [start.concat(), rest.concat()].concat()
    };
    members.iter().flat_map(member).collect()
}

#[test]
fn an_archive_gives_each_input_by_its_name() {
    let wanted = Wanted { inputs: &[("tokens", &[1, 2]), ("mask", &[1, 2])], ..wanted(&[1, 4]) };
    let mask = ("mask.npy", npy("|u1", "False", "2, 2", &[1, 0, 1, 1]));
    let tokens = |shape| ("tokens.npy", npy("|u1", "False", shape, &[5, 6, 7, 8]));
    for is_deflated in [false, true] {
        let file = archive(&[mask.clone(), ("labels.npy", Vec::new()), tokens("2, 2")], is_deflated);
        assert_eq!(load("x.npz", &file, wanted), Ok(vec![5.0, 6.0, 1.0, 0.0, 7.0, 8.0, 1.0, 1.0]));
        (4..file.len()).for_each(|length| assert!(load("x.npz", &file[..length], wanted).is_err()));
    }
    refused(load("x.npz", &archive(&[tokens("2, 2")], false), wanted), "the model also takes \"mask\"");
    refused(load("x.npz", &archive(&[mask.clone(), tokens("1, 4")], false), wanted), "\"tokens\": its shape is (1, 4)");
    refused(load("x.xlsx", &archive(&[("sheet.xml", Vec::new())], false), wanted), "save the sheet as CSV");
    let mut changed = archive(&[mask, tokens("2, 2")], false);
    *changed.last_mut().unwrap() = 9;
    refused(load("x.npz", &changed, wanted), "damaged");
}

#[test]
fn the_batch_axis_and_axes_of_one_are_optional() {
    for found in [&[28, 28][..], &[1, 28, 28], &[5, 28, 28], &[5, 1, 28, 28], &[5, 28, 28, 1], &[784], &[5, 784]] {
        assert!(fits(found, &[1, 1, 28, 28]), "{found:?}");
    }
    for found in [&[][..], &[28], &[5, 27, 28], &[2, 5, 28, 28], &[56, 14]] {
        assert!(!fits(found, &[1, 1, 28, 28]), "{found:?}");
    }
}

#[test]
fn bad_arrays_are_refused_with_the_cause() {
    let shape = wanted(&[1, 3, 2, 2]);
    refused(load("x.npy", &npy("|u1", "False", "1, 2, 2, 3", &[0; 12]), shape), "numpy.transpose");
    refused(load("x.npy", &npy("|u1", "False", "3, 2, 2", &[0; 11]), shape), "12 bytes of data and 11 follow");
    refused(load("x.npy", &npy("|u1", "False", "0, 3, 2, 2", &[]), shape), "no samples");
    refused(load("x.npy", &npy("<c8", "False", "1,", &[0; 8]), shape), "not a real number");
    refused(load("x.npy", &npy("<f8", "False", "9999999999999, 9999999999999", &[]), shape), "damaged");
    refused(load("x.npy", &npy("<f8", "False", &"(".repeat(200), &[]), shape), "damaged");
    refused(load("x.npy", &npy("|O", "False", "1,", &[0; 8]), shape), "not a real number");
    refused(load("x.npy", b"1,2,3", shape), "not a .npy file");
    let file = npy("<f4", "False", "2, 1", &[1f32.to_le_bytes(), f32::NAN.to_le_bytes()].concat());
    refused(load("x.npy", &file, wanted(&[1, 1])), "element [1, 0] is NaN");
    refused(load("x.npy", &file, Wanted { max_elements: 1, ..wanted(&[1, 1]) }), "--max-elements");
}

#[test]
fn tables_as_people_save_them_give_the_clean_result() {
    let utf16: Vec<u8> = "\u{feff}a\tb\r\n1.5\t-2\r\n1200.25\t4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables: [&[u8]; _] = [
        b"Title,Report\nYear,2024\na,b\n1.5,-2\n1200.25,4\n",
        b"Title;Report\nYear;2024\nAuthor;Bo\nRows;2\n;\na;b\n1,5;-2\n1200,25;4\n",
        b"Title,Report,\nYear,2024,\n,a,b\n0,1.5,-2\n1,1200.25,4\n",
        b"1.5,-2\n1200.25,4",
        b"\xef\xbb\xbf1.5,-2\r\n\r\n1200.25,4\r\n,\r\n",
        b"Sales 2024,\r,\ra,b\rkg,m\r1.5,-2,\r\"1,200.25\",4,\r",
        b"Exported,2024\na,b\n1.5, (2)\n  \n1.20025e3, 4\n",
        b"sep=;\na;b\n1,5;-2\n1.200,25;4\n",
        b"gr\xf6\xdfe;b\n1,5;2-\n1\xa0200,25;4\n",
        "a,b\n\u{ff11}.5,\u{2212}2\n1200.25,+4".as_bytes(),
        b"# made by savetxt 2\n1.5  -2\n1200.25 4\n",
        b",a,b\n0,1.5,-2\n1,1200.25,4\n",
        b",0,1\n0,1.5,-2\n1,1200.25,4\n",
        b"0,1\n1.5,-2.0\n1200.25,4.0\n",
        &utf16,
    ];
    for table in tables {
        let text = String::from_utf8_lossy(table);
        assert_eq!(load("x.csv", table, wanted(&[1, 2])), Ok(vec![1.5, -2.0, 1200.25, 4.0]), "{text}");
    }
    assert_eq!(load("x.csv", b"0,1\n2,3\n", wanted(&[1, 2])), Ok(vec![0.0, 1.0, 2.0, 3.0]));
}

/// The cells of a table for a model that takes an age and a town, and the warnings.
fn records(table: &str) -> Result<(Vec<String>, Vec<String>), String> {
    let (columns, towns) = (["age_", "town"].map(String::from), [" Aix", "7", "NA"].map(String::from));
    let wanted = Wanted { columns: &columns, plain: &[Column::Numbers, Column::Text(&towns)], ..wanted(&[1, 2]) };
    let (array, notes) = table::parse(table, wanted).map_err(|error| error.to_string())?;
    let cell = |(place, &value): (usize, &f64)| match place % 2 {
        1 if !value.is_nan() => notes.texts[value as usize].clone(),
        _ => value.to_string(),
    };
    Ok((array.values.iter().enumerate().map(cell).collect(), notes.warnings))
}

#[test]
fn steps_on_the_client_take_text_truths_and_empty_cells() {
    for table in [
        "age?,town\n1.5,Aix\n,7\nTRUE,NA\n2,\n",
        "Census;2024\nid;town;age?;note\n1; Aix;1,5;x\n2;7;?;y\n3;NA;1;\n4;null;2;z\n",
        "1.5\tAix\nNaN\t7\n1\tNA\n2\t\n",
        ",age?,town\n0,1.5,Aix\n1,,7\n2,1,NA\n3,2,\n",
    ] {
        let expected = ["1.5", " Aix", "NaN", "7", "1", "NA", "2", "NaN"].map(String::from);
        assert_eq!(records(table), Ok((expected.into(), Vec::new())), "{table}");
    }
    let (cells, warnings) = records("age?,town\n1,aix\n2,Lyon\n").unwrap();
    assert_eq!(cells[1], "aix");
    assert!(warnings[0].starts_with("row 2, column 2 (town): \"aix\" is not a category"), "{warnings:?}");
    for (table, words) in [("age?,town\nold,Aix\n", "row 2, column 1"), ("years,city,note\na,b,c\n", "no header with")]
    {
        assert!(records(table).is_err_and(|error| error.contains(words)), "{table}");
    }
}

#[test]
fn a_bad_cell_is_named_and_never_taken_for_a_header() {
    let cases: [(&[u8], &str); 9] = [
        (b"a,b\n\n1,2\n3,n/a\n", "row 4, column 2 (b): \"n/a\" is not a number"),
        (b"NaN,2\n3,4\n", "row 1, column 1"),
        (b"a,b\n#DIV/0!,NA\n3,4\n", "row 2, column 1"),
        (b"1,\n3,4\n", "row 1, column 2"),
        (b"1,2\n3,4,5\n", "row 2 has 3 columns"),
        (b"1,2,3\n", "the model takes 2 values"),
        (b"1.200;3\n", "a fraction or thousands"),
        (b"1.5;2.5\n1,5;2\n", "row 2, column 1: \"1,5\" has another decimal mark"),
        (b"a,b\n", "no rows of numbers"),
    ];
    for (table, words) in cases {
        refused(load("x.csv", table, wanted(&[1, 2])), words);
    }
}

#[test]
fn a_row_or_a_column_is_never_lost_or_swapped_in_silence() {
    let columns = ["a".to_owned(), "b".to_owned()];
    let read = |table: &str| load("x.csv", table.as_bytes(), Wanted { columns: &columns, ..wanted(&[1, 2]) });
    for (table, cause) in [
        ("b,a1\n1,2\n", "0 columns named \"a\""),
        (",a\n0,2\n", "0 columns named \"b\""),
        ("n,c,j,a,b\nBo,x,y,1,2\nAl,x,y,,\nCy,x,y,3,4\n", "row 3, column 4 (a)"),
        ("n,c,j,a,b\nAl,x,y,,\nCy,x,y,3,4\n", "row 2, column 4 (a)"),
        ("a,b\n1,\nx,x\n3,4\n", "row 2, column 2 (b)"),
    ] {
        let error = read(table).unwrap_err();
        assert!(error.contains(cause), "{table}: {error}");
    }
    for table in ["# b,a\n2,1\n", "first,second\n1,2\n"] {
        assert_eq!(read(table), Ok(vec![1.0, 2.0]), "{table}");
    }
}

#[test]
fn columns_follow_the_names_of_the_calibration_table() {
    let columns = ["a".to_owned(), "b".to_owned()];
    let wanted = Wanted { columns: &columns, ..wanted(&[1, 2]) };
    assert_eq!(load("x.csv", b"B,note,A\n2,tall,1\n4,,3\n", wanted), Ok(vec![1.0, 2.0, 3.0, 4.0]));
}

fn notes(table: &[u8], wanted: Wanted) -> Notes {
    table::parse(&decode_text(table), wanted).unwrap().1
}

#[test]
fn titles_with_values_are_passed_over_and_bad_rows_are_not() {
    let columns = ["a".to_owned()];
    let named = Wanted { columns: &columns, ..wanted(&[1, 1]) };
    assert_eq!(load("x.csv", b"Title,Report\nYear,2024\nname,a\nBo,1\nAl,2\n", named), Ok(vec![1.0, 2.0]));
    assert_eq!(load("x.csv", b"Title,Report\nYear,2024\nx\n1\n2\n", wanted(&[1, 1])), Ok(vec![1.0, 2.0]));
    refused(load("x.csv", b"a,b\nlost,2\n3,4\n", wanted(&[1, 2])), "row 2, column 1");
    refused(load("x.csv", b"a,b\nlost,2\nlost,lost\n3,4\n", wanted(&[1, 2])), "row 2, column 1");
    refused(load("x.csv", b"a,b\n1,2\nc,d\n3,4\n", wanted(&[1, 2])), "row 3, column 1");
}

#[test]
fn a_row_of_missing_values_is_never_left_out_in_silence() {
    let three = wanted(&[1, 3]);
    refused(load("x.csv", b"a,b,c\n1,2,3\n,,\n4,5,6\n", three), "row 3 has only empty cells");
    refused(load("x.csv", b"a\tb\tc\n\t\t\n1\t2\t3\n", three), "row 2 has only empty cells");
    refused(load("x.csv", b"a\n1\n\n\"\"\n2\n", wanted(&[1, 1])), "row 4 has only empty cells");
    assert!(notes(b"Title,,\n,,\na,b,c\n1,2,3\n\n  \n4,5,6\n\n", three).warnings.is_empty());
    for (table, wanted, row) in [
        ("a,b,c\n1,2,3\n,,\n", three, "row 3"),
        (",,\n1,2,3\n", three, "row 1"),
        ("1,2,3\n,,\n4,5,6\n", Wanted { for_calibration: true, ..three }, "row 2"),
    ] {
        assert!(notes(table.as_bytes(), wanted).warnings[0].ends_with(row), "{table}");
    }
}

#[test]
fn columns_of_other_names_are_taken_with_a_warning_that_shows_both_lists() {
    let columns = ["age".to_owned(), "income".to_owned()];
    let warnings = |table| notes(table, Wanted { columns: &columns, ..wanted(&[1, 2]) }).warnings;
    let warning = &warnings(b"Income ($),Age (years)\n1,2\n")[0];
    assert!(warning.contains(r#"["Income ($)", "Age (years)"]"#) && warning.contains(r#"["age", "income"]"#));
    assert!(warnings(b"Income,AGE\n1,2\n").is_empty() && warnings(b"1,2\n").is_empty());
}

#[test]
fn names_match_in_capitals_unless_that_confuses_two() {
    let read = |names: [&str; 2], table: &str| {
        load("x.csv", table.as_bytes(), Wanted { columns: &names.map(String::from), ..wanted(&[1, 2]) })
    };
    assert_eq!(read(["a", "größe"], "GRÖSSE,A\n2,1\n"), Ok(vec![1.0, 2.0]));
    assert_eq!(read(["Maße", "Masse"], "masse,maße\n2,1\n"), Ok(vec![1.0, 2.0]));
    refused(read(["Maße", "Masse"], "MASSE,other\n2,1\n"), "0 columns named \"Maße\"");
}

#[test]
fn names_in_latin_1_match_the_same_names_in_utf_8() {
    for name in ["größe", "año", "âge", "é", "µ", "°C", "m²", "£", "ÅÄÖ", "preço", "þyngd", "Ø", "città"]
    {
        let text = format!("{name};b\n1\u{a0}200,5;2\n");
        let latin: Vec<u8> = text.chars().map(|character| character as u8).collect();
        assert_eq!([decode_text(&latin), decode_text(text.as_bytes())], [text.as_str(); 2]);
    }
}

/// A picture of two pixels side by side.
fn encode(colour: ColorType, depth: BitDepth, data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(&[11, 20, 30, 10, 20, 30][..]);
    }
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    bytes
}

#[test]
fn pictures_take_the_models_layout_whatever_their_depth() {
    let pictures = [
        encode(ColorType::Rgb, BitDepth::Eight, &[10, 20, 30, 11, 20, 30]),
        encode(ColorType::Rgba, BitDepth::Eight, &[10, 20, 30, 255, 11, 20, 30, 9]),
        encode(ColorType::Rgb, BitDepth::Sixteen, &[10, 10, 20, 20, 30, 30, 11, 11, 20, 20, 30, 30]),
        encode(ColorType::Indexed, BitDepth::One, &[0x80]),
    ];
    for file in pictures {
        assert_eq!(load("x.png", &file, wanted(&[1, 3, 1, 2])), Ok(vec![10.0, 11.0, 20.0, 20.0, 30.0, 30.0]));
        assert_eq!(load("x.png", &file, wanted(&[1, 1, 2, 3])), Ok(vec![10.0, 20.0, 30.0, 11.0, 20.0, 30.0]));
        refused(load("x.png", &file, wanted(&[1, 3, 8, 8])), "2x1 pixels and the model takes 8x8");
        refused(load("x.png", &file[..file.len() - 25], wanted(&[1, 2])), "save it again");
    }
}

#[test]
fn grey_pictures_keep_their_values() {
    let two_bits = encode(ColorType::Grayscale, BitDepth::Two, &[0b0111_0000]);
    let with_alpha = encode(ColorType::GrayscaleAlpha, BitDepth::Eight, &[85, 255, 255, 255]);
    for file in [two_bits, with_alpha] {
        assert_eq!(load("x", &file, wanted(&[1, 2])), Ok(vec![85.0, 255.0]));
    }
    let jpeg = include_bytes!("../../tests/grey.jpg");
    assert_eq!(load("x", jpeg, wanted(&[1, 64])), Ok(vec![77.0; 64]));
    assert_eq!(load("x", jpeg, wanted(&[1, 3, 8, 8])), Ok(vec![77.0; 192]));
    refused(load("x", &jpeg[..jpeg.len() - 3], wanted(&[1, 64])), "cut short");
}

/// EXIF data that holds one field: the orientation.
fn exif(orientation: u8) -> Vec<u8> {
    [b"MM\0*\0\0\0\x08\0\x01", &[0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0][..], &[0; 4]].concat()
}

#[test]
fn a_picture_is_turned_as_viewers_show_it() {
    // The stored rows are 1 2 3 and 4 5 6.
    let cases = [
        (1, [2, 3], [1, 2, 3, 4, 5, 6]),
        (2, [2, 3], [3, 2, 1, 6, 5, 4]),
        (3, [2, 3], [6, 5, 4, 3, 2, 1]),
        (4, [2, 3], [4, 5, 6, 1, 2, 3]),
        (5, [3, 2], [1, 4, 2, 5, 3, 6]),
        (6, [3, 2], [4, 1, 5, 2, 6, 3]),
        (7, [3, 2], [6, 3, 5, 2, 4, 1]),
        (8, [3, 2], [3, 6, 2, 5, 1, 4]),
        (99, [2, 3], [1, 2, 3, 4, 5, 6]),
    ];
    for (orientation, shape, shown) in cases {
        let (mut file, mut info) = (Vec::new(), png::Info::with_size(3, 2));
        info.exif_metadata = Some(exif(orientation).into());
        let encoder = png::Encoder::with_info(&mut file, info).unwrap();
        encoder.write_header().unwrap().write_image_data(&[1, 2, 3, 4, 5, 6]).unwrap();
        assert_eq!(load("x.png", &file, wanted(&shape)), Ok(shown.map(f64::from).into()), "{orientation}");
    }
}

#[test]
fn a_phones_photo_is_read_upright() {
    // It is stored 16 wide and 8 high, dark on the left, with orientation 6.
    let photo = include_bytes!("../../tests/sideways.jpg");
    assert_eq!(load("x.jpg", photo, wanted(&[16, 8])), Ok([[40.0; 64], [200.0; 64]].concat()));
}
