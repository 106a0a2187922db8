# For a model that takes pictures: give --mmproj. The first two requests differ only in the picture and demand different
# answers, so a model that does not see cannot pass both. The pictures are drawings of 512 by 128 pixels.
# For one of your own, write `url: {$image: photo.jpg}`.
version: 1
repetitions: 10
clients: 2

coverage:
  # The patch embedding: IM2COL in the SigLIP family, and IM2COL_3D in Qwen's.
  - {any_op: [IM2COL, IM2COL_3D], from: requests}

requests:
  - id: circle  # a red circle on white
    body:
      messages:
        - role: user
          content:
            - type: image_url
              image_url:
                url: "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAgAAAACAAQMAAABHmUNIAAAABlBMVEX////cFBTlJRwCAAABt0lE\
                  QVR42u1ZQW6DMBBcDFU5RCrH3MJTnJ/0J/1Cn9Cn8IQ+gSdwJBVle0CopcmOF7uB0HgvNjIZ7c6Ml8gmihHDHS8c9vsn5ha/ke\
                  LllihLKv8EHpmZG/iKgat7IqJdQAkNEZHxryFlZmauvUvIhqHwBtgPw84b4FnBE1wcyUMsogyScWJDbOSyEsogP5vMBCh+yTkb\
                  oNS8hNbsGZszZfwWD+hoFCpCHY1qqfQCyC7oMQsgvzid15EUYRQ+gk4yCh9pqRZ9BJ0UzEGqMSKy4hVVSAQ+1ABGUGS5EjLBVA\
                  taORQgFx+WyqAQGd0MiaWHYW+shGAAK+7t++EguCtP+7DYliOJESAC3P52njbFYyTRB2DSBPk+OZgcfPSbLGFyaNCtkUErPmyG\
                  xE5kdKkMetGWSgCW/+8s1ZV/tuXjKj6oNB0NAdSadoAAGs1mvCoHrWYzIoBOsxUQQK9xMgJgjZPxqa51GxGqUCl8BAFqhY8gQK\
                  PwEQRoFTaAAB/j5N0TgBUqOm44rFNFHIfhaL0jCjudb7y/TJ1zKzkAPofhzb9bHMIo+IObrhMR0Sutedt3IvtAMf5/fAEaUG+C\
                  /ss/ZQAAAABJRU5ErkJggg=="
            - &describe {type: text, text: "What is in this image?"}
      max_tokens: 32
    expect:
      pattern: ['(?i)\bred\b', '(?i)\b(circle|circular|round|dot|dis[ck])\b']
      not_contains: [blue, triangle]
      sign_off: Does the caption tell of a red circle, and of nothing that is not there?

  - id: triangle  # a blue triangle on white
    body:
      messages:
        - role: user
          content:
            - type: image_url
              image_url:
                url: "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAgAAAACAAQMAAABHmUNIAAAABlBMVEX///8UPNyyez/SAAABeUlE\
                  QVR42u1Zyw3DIAw1LgeOjOBRGK2jMVovUZQmARuobakKhzZR06f38VNSCvCsZwnWe/H7oTIX4CpDDgDJm0HMiwApeUvI0ZsBoT\
                  eDEpgLXsznlWuDtoQAUHxNRABaAogA2VdCAki+DDJAXAIgSU6qEgpAUGbw4srI3ZyUPQibD9MAuEXpJyFu0+jHIO0vkwB51+El\
                  gYRJ6zEo+zhOlqnyj3q6EsJBiA8DPIQ5BRAP8+gjIX29eTDIX1Z4MCB51J0uMW3SvbVVwS8vVRPDyYthADylYS8hnibSnkG6HA\
                  wC5IsWawk0lLUGg3IZSes2VslGCAq61G2Tpol4E6gtg3gz1EMA6fbQUkK+VWPJgEbDbnap2ybNMlXRtqKiiaHhhx0DbEQqBoiN\
                  qbSTkJonVgxy0xAhAE2E9VsJpTmWVm2ssl1+FHWp0yY9E7ETqg2D2JlLEUDqnlpIyF1FFgxoLu4fMijdyRaUqQr/M1OTEBhJ+g\
                  yQifVZ/7U+FRMWQmRGQPIAAAAASUVORK5CYII="
            - *describe
      max_tokens: 32
    expect:
      pattern: ['(?i)\bblue\b', '(?i)\btriang(le|ular)\b']
      not_contains: [" red", circle]
      sign_off: Does the caption tell of a blue triangle, and of nothing that is not there?

  - id: sign  # GATE 47, in black on white
    body:
      messages:
        - role: user
          content:
            - type: image_url
              image_url:
                url: "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAgAAAACAAQMAAABHmUNIAAAABlBMVEX///8AAABVwtN+AAACGElE\
                  QVR42u1XMXLbMBDcgzljVhF+YD4hZbrwSf6B8TSmS+knwB4X6UI3HnoG4qWQKArUHUDSXQZbQtBi73C3OAIFBQUFBQUFBQUZPI\
                  1f+/89cw/gngPwwMzM/iczh+nXHgfm054JJiL4AXzT6WtpMSboAOqAerF8hs0S3AFAsy3qiKBK722yBPVFK0l72yzB9x0XZ7JH\
                  zHD5W5iDFTZTXoHDp1kjWyskAn5zM4XyQha/qAGIqnnrO1GdCqHFm5qO+ZK9QmBwBI4AEETlo1TRJjoinM52YtHU4arilRCGhT\
                  6xFWz+GvEhrg5SQZiokvvLhQud1/SrC0nGdDEN6wRT/H9FBr9WgZHdx52T344agZWlMw96K9xaGoAK3lV6N7qdSTSX3IUUwVkv\
                  9FagfBJrdJ1RW+GqoLaFMLWC2VtIVvQT0ckt3AOprVDtVTC3gs8RNKIFt/ILKT5GHIVJy4M7XUHqYXBdtpT783EtMOhcNo5OTC\
                  KJ5fg04uAzzbTmaY/9RFTgtowJJqoUu8HZdAWUcpfrphII6hUKnK4g5GYcwU8WCsy8pImhRBJHkFuhYFAJGHi8k1x5TGR9MaEc\
                  AlDhheg2HUQG783ST+RS9spAJbWvuX0W6ozTeJ3Af3VO/DMr6fSRvdMJAgAMNjEVZhQcAeA55+6pt7EF+DRk+V05wDPwOjmB2z\
                  DzX9lWKB+eBQUFBQUFBQX/A/4BCyuAmACJh40AAAAASUVORK5CYII="
            - {type: text, text: "What does the text say?"}
      max_tokens: 32
    expect:
      pattern: '(?i)\bgate\s*47\b'
